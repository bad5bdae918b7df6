# Bash completion for togguf. Commands, options and types come from the program's own help.
_togguf() {
  local program=$1 word=$2 previous=$3 choices lead=
  if ((COMP_CWORD == 1)); then
    choices=$("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\).*/\1/p')
  elif [[ $previous == --type || $previous == --quantize || $previous == -q || $previous == --mmproj-type ]]; then
    choices=$("$program" convert --help | sed -n '/^  --type /,/^  --/{/^  --/!p}' | grep -v '[A-Z]')
    [[ $word != *,* ]] || lead=${word%,*},
  elif [[ $previous == --io ]]; then
    choices='auto mmap direct sync'
  elif [[ $word == -* ]]; then
    choices=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -oE '^  -[^ ]+' | tr , ' ')
  else
    return
  fi
  mapfile -t COMPREPLY < <(compgen -P "$lead" -W "$choices" -- "${word##*,}")
}
complete -o default -F _togguf togguf
