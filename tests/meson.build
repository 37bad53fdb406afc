subdir('bench')
subdir('tools')
subdir('unit')

executable('synthesize',
  files('synthetic/main.c', 'synthetic/model.c', 'synthetic/script.c'),
  dependencies: base)
subdir('fuzz')
