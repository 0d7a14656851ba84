// Each call that can fail returns null, or a message that lasts until its thread's next failure.
#pragma once

#include <exception>
#include <string>

template <typename Call>
static const char* caught(Call call) {
  thread_local std::string message;
  try {
    call();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}
