@echo off
cd /d "%~dp0"
playtrace.exe upload
pause
