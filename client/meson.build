subdir('view')
executable('profview', 'view/main.c', dependencies: view, install: true)

profctl = executable('profctl',
  files(
    'ctl/bridge.c',
    'ctl/connection.c',
    'ctl/fetch.c',
    'ctl/fleet.c',
    'ctl/main.c',
    'ctl/options.c',
    'ctl/prometheus.c',
    'ctl/show.c',
  ),
  dependencies: [base, dependency('threads')], install: true)
