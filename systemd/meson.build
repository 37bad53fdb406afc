# systemd looks under /usr and /usr/local alike, and never in a multiarch libdir.
unit_dir = get_option('unitdir')
unit_paths = {
  'bindir': get_option('prefix') / get_option('bindir'),
  'sbindir': get_option('prefix') / get_option('sbindir'),
}

configure_file(input: 'profd.service.in', output: 'profd.service',
  configuration: unit_paths, install_dir: unit_dir)
configure_file(input: 'profd-snapshot@.service.in', output: 'profd-snapshot@.service',
  configuration: unit_paths, install_dir: unit_dir)
install_data('profd-upload.path', 'profd-upload.service', 'profd-upload.timer',
  install_dir: unit_dir)
install_data('profd.socket', install_dir: unit_dir)
install_data('profd.sysusers', rename: 'profd.conf', install_dir: 'lib/sysusers.d')
install_data('profd.tmpfiles', rename: 'profd.conf', install_dir: 'lib/tmpfiles.d')
