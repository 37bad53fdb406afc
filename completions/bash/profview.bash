# shellcheck shell=bash disable=SC2034,SC2207
# Each command's options come from its --help.
_profview() {
    local cur prev words cword split word help command=report
    local commands='report info script samples waits browse html export diff verify'
    _init_completion -s || return
    for word in "${words[@]:1:cword-1}"; do
        if [[ " $commands " == *" $word "* ]]; then
            command=$word commands=
        fi
    done
    help=$("$1" "$command" --help 2>/dev/null)
    case $prev in
    -o | --output) _filedir ;;
    --debug-dir) _filedir -d ;;
    -f | --format) COMPREPLY=($(compgen -W 'folded pprof perf firefox trace' -- "$cur")) ;;
    --context) COMPREPLY=($(compgen -W 'thread cpu machine' -- "$cur")) ;;
    -s | --sort)
        COMPREPLY=($(compgen -P "${cur%"${cur##*,}"}" -W "$(sed -n 's/^Keys://p' <<<"$help")" \
            -- "${cur##*,}"))
        ;;
    *)
        if [[ $prev == -* && $help =~ \ "$prev"(,\ --[a-z-]+)?\ [A-Z] ]]; then
            return
        elif [[ $cur == -* ]]; then
            COMPREPLY=($(compgen -W "$(sed -En 's/^ +(-., )?(--[a-z-]+).*/\2/p' <<<"$help")" \
                -- "$cur"))
        else
            COMPREPLY=($(compgen -W "$commands" -- "$cur"))
            _filedir profsnap
        fi
        ;;
    esac
}
complete -F _profview profview
