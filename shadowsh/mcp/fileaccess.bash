# The jail's half of the file tools: the body of a function that is given a path.
# fileaccess.py is the other half. It decides each step, and ends the talk by closing our stdin.
PATH=/usr/bin:/bin:$PATH
export LC_ALL=C

version() { stat --printf '%s %y' -- "$real" 2> /dev/null; }

# 1. Say where the path leads, and what is there.
IFS= read -rd '' real < <(realpath -zm -- "$1") || exit
kind=$(stat --printf %F -- "$real" 2> /dev/null)
seen=$(version)
printf '%s\0' "$real" "$kind" "${seen%% *}"

# 2. Send some bytes, from the start of some line.
read -r line count || exit
if [[ $kind ]]; then
    tail -n "+$line" -- "$real" | head -c "$count"
    [[ ${PIPESTATUS[*]} == @(0|141)' 0' ]] || exit
fi
exec > /dev/null

# 3. Take the new content, if there is any. Writing in place keeps the mode and the links.
read -r step || exit
[[ $step == write ]] || exit 0
if [[ $(version) != "$seen" ]]; then
    echo 'another process changed it meanwhile' >&2
    exit 1
fi
[[ -e ${real%/*} ]] || mkdir -p -- "${real%/*}" || exit
cat > "$real"
