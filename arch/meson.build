arch = declare_dependency(
  link_with: static_library('arch',
    files('aarch64.c', 'arch.c', 'csky.c', 'i386.c', 'riscv64.c', 'x86_64.c'),
    include_directories: root_include),
  include_directories: root_include)
