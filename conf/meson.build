install_data('profd.conf', install_dir: get_option('sysconfdir') / 'profd')
install_subdir('examples', install_dir: get_option('datadir') / 'doc/profd',
  exclude_directories: '__pycache__')
