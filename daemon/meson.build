subdir('waits')

daemon_dependencies = [
  recording,
  libbpf,
  dependency('inih'),
  dependency('libcap'),
  dependency('libseccomp'),
  dependency('libsystemd'),
  dependency('threads'),
]

interfaces = configuration_data()
foreach name : ['io.profd', 'org.varlink.service']
  interfaces.set_quoted(name.underscorify().to_upper(),
    import('fs').read(name + '.varlink').replace('\n', '\\n'))
endforeach
configure_file(output: 'interfaces.h', configuration: interfaces)
install_data('io.profd.varlink', install_dir: get_option('datadir') / 'profd')

daemon = declare_dependency(
  link_with: static_library('daemon',
    files(
      'checkpoints.c',
      'chore.c',
      'config.c',
      'config_events.c',
      'config_keys.c',
      'config_table.c',
      'config_types.c',
      'control.c',
      'control_socket.c',
      'daemon.c',
      'folder/checkpoint.c',
      'folder/checkpoint_read.c',
      'folder/folder.c',
      'folder/inventory.c',
      'folder/retention.c',
      'hook_exec.c',
      'hooks.c',
      'log.c',
      'mailbox.c',
      'manager.c',
      'methods.c',
      'recorder/arena.c',
      'recorder/batch.c',
      'recorder/batch_answer.c',
      'recorder/batch_results.c',
      'recorder/batch_store.c',
      'recorder/capture.c',
      'recorder/files.c',
      'recorder/harvest.c',
      'recorder/link.c',
      'recorder/opener.c',
      'recorder/pipeline.c',
      'recorder/processes.c',
      'recorder/recorder.c',
      'recorder/replay.c',
      'recorder/round.c',
      'recorder/scan.c',
      'recorder/sideband.c',
      'recorder/source.c',
      'recorder/source_read.c',
      'recorder/space.c',
      'recovery.c',
      'resolver/channel.c',
      'resolver/jit.c',
      'resolver/modules.c',
      'resolver/resolver.c',
      'resolver/sandbox.c',
      'rules/cgroup.c',
      'rules/config.c',
      'rules/cpu.c',
      'rules/event.c',
      'rules/gate.c',
      'rules/oom.c',
      'rules/pressure.c',
      'rules/rules.c',
      'snapshots.c',
      'status.c',
      'trigger.c',
      'vitals/vitals.c',
    ),
    waits_sources,
    dependencies: daemon_dependencies),
  dependencies: daemon_dependencies)

profd = executable('profd', 'main.c', dependencies: daemon,
  install: true, install_dir: get_option('sbindir'))
