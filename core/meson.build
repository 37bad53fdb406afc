# What all three programs share.
base_dependencies = [
  dependency('json-c'),
  dependency('liblzma'),
  dependency('libxxhash').partial_dependency(compile_args: true, includes: true),
  dependency('libzstd'),
  cc.find_library('unistring'),
]

base_library = static_library('base',
  files(
    'base/base.c',
    'base/buffer.c',
    'base/error.c',
    'base/io.c',
    'base/json.c',
    'base/table.c',
    'base/text.c',
    'base/units.c',
    'format/block.c',
    'format/chunk.c',
    'format/codec.c',
    'format/columns.c',
    'format/compact.c',
    'format/snapshot.c',
  ),
  include_directories: root_include,
  dependencies: base_dependencies)

base = declare_dependency(
  link_with: base_library,
  include_directories: root_include,
  dependencies: base_dependencies)
