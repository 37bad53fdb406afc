install_data('profd.conf', install_dir: get_option('sysconfdir') / 'profd')
