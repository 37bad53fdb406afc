subdir('view')
executable('profview', 'view/main.c', dependencies: view, install: true)

profctl = executable('profctl',
  files('ctl/connection.c', 'ctl/main.c', 'ctl/show.c'),
  dependencies: base, install: true)
