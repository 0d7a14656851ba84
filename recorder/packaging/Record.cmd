@echo off
cd /d "%~dp0"
playtrace.exe record --watch
pause
