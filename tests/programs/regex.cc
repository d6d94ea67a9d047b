// A real workload for the compiler: this takes g++ -O2 several seconds.
#include <regex>
#include <string>

bool has_address(const std::string &text)
{
	static const std::regex address("[a-z]+@[a-z]+\\.[a-z]+");
	std::smatch match;

	return std::regex_search(text, match, address);
}
