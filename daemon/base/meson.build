daemon_sources += files(
  'background.c',
  'clock.c',
  'group.c',
  'log.c',
  'mailbox.c',
  'opener.c',
  'privileges.c',
  'sender.c',
  'thread.c',
)
