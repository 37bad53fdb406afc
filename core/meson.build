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
    'files/draft.c',
    'files/naming.c',
    'format/block.c',
    'format/chunk.c',
    'format/codec.c',
    'format/columns.c',
    'format/compact.c',
    'format/snapshot.c',
    'protocol/varlink.c',
  ),
  include_directories: root_include,
  dependencies: base_dependencies)

base = declare_dependency(
  link_with: base_library,
  include_directories: root_include,
  dependencies: base_dependencies)

# Rings, processes, unwinding, symbols and history: what recording needs.
recording_dependencies = [
  arch,
  base,
  dependency('libdw'),
  dependency('libelf'),
  dependency('libtraceevent', include_type: 'system'),
  cc.find_library('iberty'),
  cc.find_library('Zydis'),
]

recording = declare_dependency(
  link_with: static_library('recording',
    files(
      'history/history.c',
      'history/store.c',
      'perf/event.c',
      'perf/event_names.c',
      'perf/hotplug.c',
      'perf/open.c',
      'perf/record.c',
      'perf/ring.c',
      'perf/tracepoint.c',
      'process/access.c',
      'process/cgroup_limit.c',
      'process/cpus.c',
      'process/file_key.c',
      'process/locate.c',
      'process/procfs.c',
      'process/ranges.c',
      'symbols/demangle.c',
      'symbols/elf_file.c',
      'symbols/elf_stubs.c',
      'symbols/elf_symbols.c',
      'symbols/golang.c',
      'symbols/image_describe.c',
      'symbols/image_load.c',
      'symbols/jit_map.c',
      'symbols/jit_name.c',
      'symbols/kernel.c',
      'symbols/symbols.c',
      'unwind/cfi.c',
      'unwind/expression.c',
      'unwind/infer_aarch64.c',
      'unwind/infer_x86_64.c',
      'unwind/roots.c',
      'unwind/rule.c',
      'unwind/walk.c',
      'unwind/x86_path.c',
    ),
    dependencies: recording_dependencies),
  dependencies: recording_dependencies)
