# shellcheck shell=bash disable=SC2034,SC2207
_profctl() {
    local cur prev words cword split i command='' socket=()
    local choices='--host --socket --timeout --json --help --version'
    _init_completion -s || return
    for ((i = 1; i < cword; i++)); do
        case ${words[i]} in
        --socket) socket=(--socket "${words[++i]}") ;;
        --socket=*) socket=("${words[i]}") ;;
        -H | --host | -o | --output | --reason | --last | --after | --timeout) ((i++)) ;;
        -*) ;;
        *) command=${command:-${words[i]}} ;;
        esac
    done
    case $prev in
    -H | --host) _known_hosts_real -a -- "$cur" ;&
    --reason | --last | --after | --timeout) return ;;
    -o | --output | --socket)
        _filedir
        return
        ;;
    esac
    case $command,$cur in
    snapshot,*) choices+=' --reason --last --after --output --force' ;;
    status,*) choices+=' --prometheus' ;;
    *,-*) ;;
    ,*) choices='snapshot status list mark keep unkeep trigger reload' ;;
    keep,* | unkeep,*)
        _filedir profsnap
        return
        ;;
    trigger,*)
        choices=$("$1" "${socket[@]}" --timeout 1s status 2>/dev/null |
            sed -n 's/^ *Rule: \([[:alnum:]._-]*\) (External=.*/\1/p')
        ;;
    *) return ;;
    esac
    COMPREPLY=($(compgen -W "$choices" -- "$cur"))
}
complete -F _profctl profctl
