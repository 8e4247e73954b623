install(FILES ../README.md ../LICENSE DESTINATION share/doc/weft)
install(DIRECTORY ../docs DESTINATION share/doc/weft)
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME weft)
