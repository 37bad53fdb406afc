daemon_sources = files('crash.c', 'daemon.c', 'notify.c', 'systemd.c')
subdir('base')
subdir('config')
subdir('control')
subdir('recorder')
subdir('resolver')
subdir('rules')
subdir('snapshots')
subdir('sources')

daemon_dependencies = [
  recording,
  libbpf,
  dependency('inih'),
  dependency('libcap'),
  dependency('libseccomp'),
  dependency('libsystemd'),
  dependency('libunwind'),
  dependency('threads'),
]

interfaces = configuration_data()
foreach name : ['io.profd', 'org.varlink.service']
  interfaces.set_quoted(name.underscorify().to_upper(),
    import('fs').read('control' / name + '.varlink').replace('\n', '\\n'))
endforeach
configure_file(output: 'interfaces.h', configuration: interfaces)
install_data('control/io.profd.varlink', install_dir: get_option('datadir') / 'profd')

daemon = declare_dependency(
  link_with: static_library('daemon', daemon_sources, dependencies: daemon_dependencies),
  dependencies: daemon_dependencies)

profd = executable('profd', 'main.c', dependencies: daemon,
  install: true, install_dir: get_option('sbindir'))
