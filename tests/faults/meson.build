# The real programs, with inject.c between them and libc. Sanitizers have their own allocator.
if get_option('b_sanitize') == 'none'
  executable('profd-faulty', 'inject.c', '../../daemon/main.c', dependencies: daemon)
  executable('profview-faulty', 'inject.c', '../../client/view/main.c', dependencies: view)
endif
