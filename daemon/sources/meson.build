subdir('waits')

daemon_sources += [waits_sources, files('vitals/vitals.c')]
