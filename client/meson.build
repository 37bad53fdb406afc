subdir('view')
executable('profview', 'view/main.c', dependencies: view, install: true)
