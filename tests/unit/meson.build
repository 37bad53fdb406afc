cmocka = dependency('cmocka')

# Each test_NAME.c, with what it links to.
unit_tests = {
  'event': [recording],
  'format': [base],
  'history': [recording],
  'infer': [recording],
  'process': [daemon],
  'ring': [daemon],
  'roots': [recording],
  'service': [daemon],
  'symbols': [recording],
  'view': [view],
  'vitals': [daemon],
}

foreach name, dependencies : unit_tests
  test(name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: [cmocka] + dependencies),
    env: {'PROFD_SOURCE': meson.project_source_root()},
    suite: 'unit',
    timeout: 120)
endforeach
