daemon_sources += files(
  'background.c',
  'clock.c',
  'log.c',
  'mailbox.c',
  'opener.c',
  'privileges.c',
  'thread.c',
)
