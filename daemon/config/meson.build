daemon_sources += files(
  'events.c',
  'keys.c',
  'load.c',
  'reloader.c',
  'rules.c',
  'table.c',
  'types.c',
)
