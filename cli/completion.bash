# Installed as share/bash-completion/completions/hansa. The command writes the script, so the two always agree.
eval "$(hansa completion bash)"
