daemon_sources += files(
  'control.c',
  'folder_calls.c',
  'methods.c',
  'parameters.c',
  'replies.c',
  'socket.c',
  'status.c',
)
