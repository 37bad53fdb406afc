daemon_sources += files(
  'checkpoints.c',
  'folder/checkpoint.c',
  'folder/checkpoint_read.c',
  'folder/folder.c',
  'folder/inventory.c',
  'folder/retention.c',
  'hook_exec.c',
  'hooks.c',
  'recovery.c',
  'snapshots.c',
  'trigger.c',
)
