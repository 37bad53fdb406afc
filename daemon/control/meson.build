daemon_sources += files(
  'control.c',
  'methods.c',
  'socket.c',
  'status.c',
)
