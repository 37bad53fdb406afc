libbpf = dependency('libbpf', version: '>=1.1', required: get_option('bpf'))
clang = find_program('clang', native: true, required: get_option('bpf'))
has_bpf = libbpf.found() and clang.found()

daemon_sources += files(
  has_bpf ? 'bpf/loader.c' : 'bpf/loader_absent.c',
  'events/events.c',
  'moves/moves.c',
  'sources.c',
  'vitals/signs.c',
  'vitals/vitals.c',
  'waits/blocked.c',
  'waits/blocked_store.c',
  'waits/probe.c',
  'waits/stack_reading.c',
  'waits/syscalls.c',
  'waits/wait_sample.c',
  'waits/waits.c',
  'waits/watch.c',
)

# NAME/bpf/NAME.bpf.c becomes NAME.bpf.h: the object's bytes as a C initialiser, to embed.
foreach name : ['moves', 'waits']
  if has_bpf
    object = custom_target(name + '.bpf.o',
      input: name / 'bpf' / name + '.bpf.c', output: name + '.bpf.o', depfile: name + '.bpf.d',
      command: [clang, '--target=' + (host_machine.endian() == 'little' ? 'bpfel' : 'bpfeb'),
        '-O2', '-g', '-ffreestanding', '-fno-stack-protector', '-Wall', '-Wextra',
        get_option('werror') ? ['-Werror'] : [],
        '-I@SOURCE_ROOT@', '-idirafter', libbpf.get_variable('includedir'),
        '-fdebug-compilation-dir=.', '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'])
    daemon_sources += custom_target(name + '.bpf.h', input: object, output: name + '.bpf.h',
      command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed "s/[0-9][0-9]*/&,/g"', '@INPUT@'],
      capture: true)
  else
    daemon_sources += custom_target(name + '.bpf.h', output: name + '.bpf.h',
      command: ['echo', '0'], capture: true)
  endif
endforeach

if not has_bpf
  libbpf = declare_dependency()
endif
