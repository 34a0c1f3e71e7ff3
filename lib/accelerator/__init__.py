"""An int8 model as a program for a multiplier array, and the engines that run that program."""
