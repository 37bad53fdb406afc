cmocka = dependency('cmocka')

# Each test_NAME.c, with what it links to.
unit_tests = {
  'checkpoint': [daemon],
  'event': [recording],
  'format': [base],
  'gate': [daemon],
  'history': [recording],
  'infer': [recording],
  'naming': [daemon],
  'ownership': [daemon],
  'process': [daemon],
  'reservoir': [view],
  'ring': [daemon],
  'roots': [recording],
  'stack_paths': [view],
  'symbols': [recording],
  'tenant_id': [daemon],
  'time_parse': [view],
  'trigger_queue': [daemon],
  'vitals': [daemon],
}

foreach name, dependencies : unit_tests
  test(name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: [cmocka] + dependencies),
    env: {'PROFD_SOURCE': meson.project_source_root()},
    suite: 'unit',
    timeout: 120)
endforeach
