# Made by `shadow completions bash`. Do not edit.
_shadow_offer() {
    local name
    while IFS= read -r name; do
        [[ $name == "$2"* ]] && COMPREPLY+=("$name")
    done < <(shadow --complete "$1" "${COMP_WORDS[@]:1:COMP_CWORD-1}" 2> /dev/null)
}

_shadow() {
    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD-1]} flags rest valued
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        COMPREPLY=($(compgen -W 'doctor run shell attempt compare output status diff review apply push discard log show undo checkpoint restore fork watch export allow deny publish ps roots env mcp trust sessions stop gc completions' -- "$word"))
        return
    fi
    case ${COMP_WORDS[1]} in
    doctor) flags='--help --project --session --json --apparmor' valued='--project --session' rest='' ;;
    run) flags='--help --project --session --base --allow-network --no-allow-network --allow-host --credential --ask --no-ask --publish --expose --also --socket --device --nested --no-nested --env --timeout --memory --pids --tty --agent --backend --quiet' valued='--project --session --base --allow-host --credential --publish --expose --also --socket --device --env --timeout --memory --pids --agent --backend' rest='command' ;;
    shell) flags='--help --project --session --base --allow-network --no-allow-network --allow-host --credential --ask --no-ask --publish --expose --also --socket --device --nested --no-nested --env --timeout --memory --pids --tty --agent --backend --quiet' valued='--project --session --base --allow-host --credential --publish --expose --also --socket --device --env --timeout --memory --pids --agent --backend' rest='' ;;
    attempt) flags='--help --project --session --json --count --check --no-check --base --allow-network --no-allow-network --allow-host --credential --ask --no-ask --publish --expose --also --socket --device --nested --no-nested --env --timeout --memory --pids --tty --agent --backend --quiet' valued='--project --session --count --check --base --allow-host --credential --publish --expose --also --socket --device --env --timeout --memory --pids --agent --backend' rest='command' ;;
    compare) flags='--help --project --session --json' valued='--project --session' rest='' ;;
    output) flags='--help --project --session --check' valued='--project --session' rest='' ;;
    status) flags='--help --project --session --json --policy' valued='--project --session' rest='' ;;
    diff) flags='--help --project --session --stat --commits --no-ignored --against' valued='--project --session --against' rest='paths' ;;
    review) flags='--help --project --session --check --no-check' valued='--project --session --check' rest='' ;;
    apply) flags='--help --project --session --json --all --yes --include-sensitive --force --rebase --branch --message --sign --check --no-check --rollback' valued='--project --session --branch --message --check' rest='paths' ;;
    push) flags='--help --project --session --yes --include-sensitive --drop' valued='--project --session' rest='' ;;
    discard) flags='--help --project --session --all --outside --yes' valued='--project --session' rest='paths' ;;
    log) flags='--help --project --session --json --last' valued='--project --session --last' rest='paths' ;;
    show) flags='--help --project --session --no-ignored' valued='--project --session' rest='paths' ;;
    undo) flags='--help --project --session' valued='--project --session' rest='' ;;
    checkpoint) flags='--help --project --session --json --list --remove' valued='--project --session --remove' rest='' ;;
    restore) flags='--help --project --session' valued='--project --session' rest='' ;;
    fork) flags='--help --project --session --at' valued='--project --session --at' rest='' ;;
    watch) flags='--help --project --session --all --ask' valued='--project --session' rest='' ;;
    export) flags='--help --project --session' valued='--project --session' rest='' ;;
    allow) flags='--help --project --session --once' valued='--project --session' rest='' ;;
    deny) flags='--help --project --session' valued='--project --session' rest='' ;;
    publish) flags='--help --project --session --json --remove' valued='--project --session --remove' rest='' ;;
    ps) flags='--help --project --session --json' valued='--project --session' rest='' ;;
    roots) flags='--help --project --session --json --remove' valued='--project --session --remove' rest='' ;;
    env) flags='--help --project --session' valued='--project --session' rest='' ;;
    mcp) flags='--help --project --session --base --allow-network --no-allow-network --allow-host --credential --ask --no-ask --expose --also --socket --device --nested --no-nested --env --timeout --memory --pids --backend' valued='--project --session --base --allow-host --credential --expose --also --socket --device --env --timeout --memory --pids --backend' rest='' ;;
    trust) flags='--help --project --session' valued='--project --session' rest='' ;;
    sessions) flags='--help --project --session --json --remove --yes' valued='--project --session --remove' rest='' ;;
    stop) flags='--help --project --session --all' valued='--project --session' rest='' ;;
    gc) flags='--help --project --session --keep-days' valued='--project --session --keep-days' rest='' ;;
    completions) flags='--help --project --session' valued='--project --session' rest='bash zsh fish' ;;
    esac
    if [[ $before == --project ]]; then
        compopt -o dirnames
    elif [[ $before == --session ]]; then
        _shadow_offer sessions "$word"
    elif [[ " $valued " == *" $before "* ]]; then
        return
    elif [[ $word == -* ]]; then
        COMPREPLY=($(compgen -W "$flags" -- "$word"))
    elif [[ $rest == paths ]]; then
        compopt -o filenames 2> /dev/null
        _shadow_offer paths "${word//\\/}"
    elif [[ $rest == command ]]; then
        compopt -o default
        [[ $before == -- ]] && COMPREPLY=($(compgen -c -- "$word"))
    else
        COMPREPLY=($(compgen -W "$rest" -- "$word"))
    fi
}
complete -F _shadow shadow
