subdir('bench')
subdir('tools')
subdir('unit')

executable('synthesize',
  files('synthetic/main.c', 'synthetic/model.c', 'synthetic/script.c'),
  dependencies: base)

# What -Dbpf=disabled makes, without a second build: this loader keeps the library's from being linked.
executable('profd-without-bpf', files('../daemon/main.c', '../daemon/sources/bpf/loader_absent.c'),
  dependencies: daemon)

subdir('fuzz')
subdir('faults')
