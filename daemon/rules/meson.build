daemon_sources += files(
  'cgroup.c',
  'cpu.c',
  'event.c',
  'gate.c',
  'oom.c',
  'oom_log.c',
  'pressure.c',
  'rule.c',
  'rules.c',
  'wait.c',
)
