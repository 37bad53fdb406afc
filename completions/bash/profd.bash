# shellcheck shell=bash disable=SC2034,SC2207
_profd() {
    local cur prev words cword split
    _init_completion -s || return
    case $prev in
    --config | --socket) _filedir ;;
    --snapshot-dir) _filedir -d ;;
    --set)
        compopt -o nospace
        COMPREPLY=($(compgen -W "$("$1" --config /dev/null --check-config |
            awk -F '[][=]' '/^\[/ { s = $2 } /=/ && s !~ / / { print s "." $1 "=" }')" -- "$cur"))
        ;;
    *)
        COMPREPLY=($(compgen -W '--config --socket --snapshot-dir --set --check-config --help
            --version' -- "$cur"))
        ;;
    esac
}
complete -F _profd profd
