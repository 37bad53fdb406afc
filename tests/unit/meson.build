cmocka = dependency('cmocka')

# Each test_NAME.c, with what it links to.
unit_tests = {
  'access': [daemon],
  'checkpoint': [daemon],
  'event': [recording],
  'format': [base],
  'gate': [daemon],
  'history': [recording],
  'infer': [recording],
  'jit_map': [daemon],
  'naming': [daemon],
  'opener': [daemon],
  'ownership': [daemon],
  'process_table': [daemon],
  'procfs': [daemon],
  'ranges': [daemon],
  'replay': [daemon],
  'reservoir': [view],
  'ring': [daemon],
  'roots': [recording],
  'sandbox': [daemon],
  'stack_paths': [view],
  'symbols': [recording],
  'tenant_id': [daemon],
  'tenants': [daemon],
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
