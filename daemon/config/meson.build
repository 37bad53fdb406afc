daemon_sources += files(
  'config.c',
  'events.c',
  'keys.c',
  'table.c',
  'types.c',
)
