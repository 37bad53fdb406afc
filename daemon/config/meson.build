daemon_sources += files(
  'events.c',
  'keys.c',
  'load.c',
  'rules.c',
  'table.c',
  'types.c',
)
