@echo off
cd /d "%~dp0"
playtrace.exe doctor --config playtrace.toml
pause
