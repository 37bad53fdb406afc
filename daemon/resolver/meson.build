daemon_sources += files(
  'arena.c',
  'child/channel.c',
  'child/jit.c',
  'child/modules.c',
  'child/resolver.c',
  'child/sandbox.c',
  'client/connection.c',
  'client/replies.c',
)
