#compdef hansa
# Installed as share/zsh/site-functions/_hansa. The command writes the script, so the two always agree.
local script
script=$(hansa completion zsh) && eval "$script" && _hansa "$@"
