libbpf = dependency('libbpf', version: '>=1.1', required: get_option('bpf'))
clang = find_program('clang', native: true, required: get_option('bpf'))

waits_sources = files('entry.c', 'machine.c', 'blocked.c', 'blocked_store.c', 'waits.c', 'watch.c')

if libbpf.found() and clang.found()
  probe_object = custom_target('waits.bpf.o',
    input: 'bpf/waits.bpf.c', output: 'waits.bpf.o', depfile: 'waits.bpf.d',
    command: [clang, '--target=' + (host_machine.endian() == 'little' ? 'bpfel' : 'bpfeb'),
      '-O2', '-g', '-ffreestanding', '-fno-stack-protector', '-Wall', '-Wextra',
      get_option('werror') ? ['-Werror'] : [],
      '-idirafter', libbpf.get_variable('includedir'),
      '-fdebug-compilation-dir=.', '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'])
  # Its bytes as a C initialiser, for probe.c to embed.
  probe_header = custom_target('waits.bpf.h', input: probe_object, output: 'waits.bpf.h',
    command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed "s/[0-9][0-9]*/&,/g"', '@INPUT@'], capture: true)
  waits_sources += [files('probe.c'), probe_header]
else
  libbpf = declare_dependency()
  waits_sources += files('probe_absent.c')
endif
