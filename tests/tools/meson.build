executable('unwind_dump', 'unwind_dump.c', 'offline.c', dependencies: recording)
executable('compare_libunwind', 'compare_libunwind.c', 'offline.c',
  dependencies: [recording, dependency('libunwind-ptrace'), dependency('libunwind-generic')])
executable('compare_inference', 'compare_inference.c', dependencies: recording)
