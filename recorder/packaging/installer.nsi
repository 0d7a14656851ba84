; Installs the testers' app for one user, with no administrator's rights. scripts/windows-zip builds
; this from the files in STAGING\playtrace.

Unicode true
Target amd64-unicode
!include MUI2.nsh
!include LogicLib.nsh

!define TRAY "playtrace-tray.exe"
!define UNINSTALL_KEY "Software\Microsoft\Windows\CurrentVersion\Uninstall\playtrace"

Name "playtrace"
OutFile "${STAGING}/playtrace-setup.exe"
RequestExecutionLevel user
InstallDir "$LOCALAPPDATA\Programs\playtrace"
InstallDirRegKey HKCU "${UNINSTALL_KEY}" "InstallLocation"
SetCompress ${COMPRESS}

!define MUI_DIRECTORYPAGE_TEXT_TOP "playtrace keeps your recordings in this folder too, so choose a disk with room for them."
!define MUI_FINISHPAGE_RUN "$INSTDIR\${TRAY}"
!define MUI_FINISHPAGE_RUN_TEXT "Start playtrace, which records only with your consent"
!define MUI_UNCONFIRMPAGE_TEXT_TOP "playtrace will be removed. Your recordings stay where they are."
!insertmacro MUI_PAGE_DIRECTORY
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

; A program that runs cannot be opened for writing. Ending it from here might cut a recording short.
!macro AwaitExitOf PROGRAM
  ${DoWhile} ${FileExists} "$INSTDIR\${PROGRAM}"
    ClearErrors
    FileOpen $0 "$INSTDIR\${PROGRAM}" a
    ${IfNot} ${Errors}
      FileClose $0
      ${Break}
    ${EndIf}
    ${If} ${Cmd} `MessageBox MB_RETRYCANCEL "playtrace is running. Right-click its icon in the tray, choose Quit, and then press Retry." /SD IDCANCEL IDCANCEL`
      Abort
    ${EndIf}
  ${Loop}
!macroend

Section
  !insertmacro AwaitExitOf "${TRAY}"
  !insertmacro AwaitExitOf "playtrace.exe"
  SetOutPath "$INSTDIR"
  File /r "${STAGING}/playtrace/*"
  WriteUninstaller "$INSTDIR\Uninstall.exe"
  CreateShortcut "$SMPROGRAMS\playtrace.lnk" "$INSTDIR\${TRAY}"
  WriteRegStr HKCU "${UNINSTALL_KEY}" "DisplayName" "playtrace"
  WriteRegStr HKCU "${UNINSTALL_KEY}" "InstallLocation" "$INSTDIR"
  WriteRegStr HKCU "${UNINSTALL_KEY}" "UninstallString" '"$INSTDIR\Uninstall.exe"'
  WriteRegDWORD HKCU "${UNINSTALL_KEY}" "NoModify" 1
  WriteRegDWORD HKCU "${UNINSTALL_KEY}" "NoRepair" 1
SectionEnd

Section "Uninstall"
  !insertmacro AwaitExitOf "${TRAY}"
  !insertmacro AwaitExitOf "playtrace.exe"
  ; The app writes these two itself: its start at login, and its name for notifications.
  DeleteRegValue HKCU "Software\Microsoft\Windows\CurrentVersion\Run" "playtrace"
  DeleteRegKey HKCU "Software\Classes\AppUserModelId\playtrace"
  DeleteRegKey HKCU "${UNINSTALL_KEY}"
  Delete "$SMPROGRAMS\playtrace.lnk"
  !include "${STAGING}/files.nsh"
  Delete "$INSTDIR\Uninstall.exe"
  ; A folder goes only if it is empty.
  RMDir "$INSTDIR\licences"
  RMDir "$INSTDIR\recordings"
  RMDir "$INSTDIR"
  ${If} ${FileExists} "$INSTDIR\recordings\*.*"
    MessageBox MB_OK "Your recordings are still in $INSTDIR\recordings." /SD IDOK
  ${EndIf}
SectionEnd
