executable('replay_rings', 'replay_rings.c', dependencies: daemon)
