//! Shows a notification of the desktop's own.

use notify_rust::Notification;

/// Windows shows a notification only under an id that is registered. The uninstaller removes it.
#[cfg(windows)]
const APP_ID: &str = "playtrace";

/// A desktop may have no notifications, or hold them back. The tray's menu has the same text.
pub fn show(title: &str, text: &str) {
    let mut notification = Notification::new();
    notification.appname("playtrace").summary(title);
    #[cfg(windows)]
    {
        let key = windows_registry::CURRENT_USER
            .create(format!(r"Software\Classes\AppUserModelId\{APP_ID}"));
        let _ = key.and_then(|key| key.set_string("DisplayName", "playtrace"));
        notification.app_id(APP_ID);
    }
    // On Linux, the text is markup.
    let as_markup = || text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let _ = notification
        .body(&if cfg!(target_os = "linux") { as_markup() } else { text.into() })
        .show();
}
