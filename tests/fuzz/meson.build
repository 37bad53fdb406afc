# Without -Dfuzzers=true they are only compiled, so that every build keeps them in step.
foreach name : ['chunk', 'elf', 'event', 'jit_map', 'perf', 'protocol', 'snapshot', 'unwind']
  if get_option('fuzzers')
    executable(name, name + '.c', dependencies: recording, link_args: '-fsanitize=fuzzer')
  else
    static_library(name, name + '.c', dependencies: recording)
  endif
endforeach
