# A credential helper for git, which answers with the stand-in of a credential for the host.
# Its arguments are pairs of a variable and a pattern for HOST:PORT, and then git's action.

[[ ${*: -1} == get ]] || exit 0
protocol='' host='' username=x-access-token
while IFS= read -r line && [[ $line ]]; do
    case $line in
        protocol=*) protocol=${line#*=} ;;
        host=*) host=${line#*=} ;;
        username=*) username=${line#*=} ;;
    esac
done
if [[ ! $host =~ :[0-9]+$ ]]; then
    [[ $protocol == http ]] && host+=:80 || host+=:443
fi
host=${host//[][]/}
while (($# > 2)); do
    if [[ ${host,,} == $2 && ${!1} ]]; then
        printf 'username=%s\npassword=%s\n' "$username" "${!1}"
        exit
    fi
    shift 2
done
