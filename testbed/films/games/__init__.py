"""One module for each game. Each defines `GAME`, a `films.game.Game`."""
