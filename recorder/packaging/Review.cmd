@echo off
cd /d "%~dp0"
playtrace.exe studio recordings --open
pause
