.PHONY: picture

picture: programs
	$(BIN)/python -m tools.picture
