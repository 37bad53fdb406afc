foreach program : ['profctl', 'profd', 'profview']
  install_data('bash' / program + '.bash', rename: program,
    install_dir: get_option('datadir') / 'bash-completion/completions')
  install_data('zsh/_' + program, install_dir: get_option('zshdir'))
endforeach
