# Without -Dfuzzers=true they are only compiled, so that every build keeps them in step.
foreach name : ['chunk', 'elf', 'event', 'jit_map', 'perf', 'protocol', 'replies', 'snapshot', 'unwind']
  code = name == 'replies' ? daemon : recording
  if get_option('fuzzers')
    executable(name, name + '.c', dependencies: code, link_args: '-fsanitize=fuzzer')
  else
    static_library(name, name + '.c', dependencies: code)
  endif
endforeach
